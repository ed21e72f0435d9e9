from ptl_cli.cli.main import main

main()
