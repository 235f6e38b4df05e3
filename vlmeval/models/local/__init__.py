"""The backend for a model that runs in this process."""
