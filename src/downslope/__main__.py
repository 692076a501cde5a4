from downslope.cli.app import main

main()
