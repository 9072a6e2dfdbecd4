from llmscope.cli.main import main

main()
