import sys

from kovan.cli import main

sys.exit(main())
