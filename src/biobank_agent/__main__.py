from biobank_agent.cli.main import main

main()
