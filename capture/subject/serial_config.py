"""The tables of a config that describe a dialogue over the UART."""

from .serial import Command as Command
from .serial import Serial as Serial
from .uart import Uart as Uart
