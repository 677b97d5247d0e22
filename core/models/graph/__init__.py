"""The code that opens models. It runs only in a child process, behind the functions one level up."""
