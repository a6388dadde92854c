from kappafold.cli import main

main()
