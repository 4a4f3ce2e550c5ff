from unigen.cli.main import main

main()
