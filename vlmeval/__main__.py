from vlmeval.cli import main

main()
