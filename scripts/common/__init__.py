"""This package holds the code that scripts in several folders share."""
