"""What gives no score."""
