from cc2.cli.main import main

main()
