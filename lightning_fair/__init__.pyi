from .adversaries.regions import Region as Region
from .config import tune as tune
from .errors import InputError as InputError
from .export import export_onnx as export_onnx
from .model import Model as Model
from .module import RobustModule as RobustModule
from .prediction import predict as predict
from .prediction import predict_file as predict_file
