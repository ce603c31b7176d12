from passwire._cli.main import main

main()
