from routines.cli import main

main(prog_name="routines")
