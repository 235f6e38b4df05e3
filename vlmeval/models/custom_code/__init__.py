"""A model that is run by the user's own class: one that they name, a trusted export's, or a live model's."""
