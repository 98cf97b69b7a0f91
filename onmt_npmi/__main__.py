from onmt_npmi.cli.main import main

if __name__ == "__main__":
    main()
