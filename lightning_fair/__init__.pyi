from .errors import InputError as InputError
from .module import RobustModule as RobustModule
from .regions import Region as Region
