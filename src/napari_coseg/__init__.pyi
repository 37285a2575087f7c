from . import stages as stages
from .api import cosegment as cosegment
from .errors import CosegError as CosegError
from .result import Result as Result
from .settings import Settings as Settings
