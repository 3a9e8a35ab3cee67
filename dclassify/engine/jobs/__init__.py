"""What a job may ask for, and how its requests are served round by round."""
