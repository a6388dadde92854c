"""Where the library says what a user should know. The command line prints it, and a program may listen."""

import logging

notices = logging.getLogger("kappafold")
