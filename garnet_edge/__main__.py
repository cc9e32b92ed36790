from garnet_edge.cli import main

main()
