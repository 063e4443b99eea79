# Metrics go to the run folder and nowhere else.
name: none
