from .cases.case import Case as Case
from .cases.running import score_case as score_case
from .cases.storage import open_case as open_case
from .cases.storage import save_case as save_case
from .cases.typed import subtype as subtype
from .errors import RadhicalError as RadhicalError
from .ihc.classifier import TumourClassifier as TumourClassifier
from .ihc.settings import Cutoffs as Cutoffs
from .ihc.settings import ScoreSettings as ScoreSettings
from .ihc.settings import Stains as Stains
from .networks.model import load_model as load_model
from .pipeline.api import score as score
from .pipeline.api import segment as segment
from .pipeline.control import Control as Control
from .pipeline.pixel_size import estimate_mpp as estimate_mpp
from .report.files import write_report as write_report
from .results.result import Result as Result
from .results.result import open_result as open_result
from .results.summary import Summary as Summary
from .settings import Settings as Settings
from .settings import Thresholds as Thresholds
from .slides.formats import slides_at as slides_at
from .slides.opening import open_slide as open_slide
from .slides.regions import Region as Region
from .slides.regions import read_region as read_region
from .slides.slide import Slide as Slide

__version__: str
