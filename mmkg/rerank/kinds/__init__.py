"""mmkg's kinds of evidence about links, one in each file."""
