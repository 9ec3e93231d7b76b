"""What an editor asks of a program: formatting, hover and completion."""
