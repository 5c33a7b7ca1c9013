from mmkg.cli.app import main

main()
