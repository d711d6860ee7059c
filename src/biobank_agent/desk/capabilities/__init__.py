"""What a plan may ask for. Each capability says when it is usable, checks a request, and gives one record."""
