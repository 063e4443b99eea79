# One of several options, each scored in a sequence of its own.
name: choice
joint: true  # blanks that share candidates are decoded together, by optimal assignment
