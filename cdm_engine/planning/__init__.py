"""Plans a paper from calibrated items: its accuracy, the questions to add, the items to choose."""

from cdm_engine.planning.assembly import InfeasibleError, Limit, add_questions, choose_items
from cdm_engine.planning.bank import Bank
from cdm_engine.planning.simulation import Forecast, Sitting, forecast

__all__ = [
    "Bank",
    "Forecast",
    "InfeasibleError",
    "Limit",
    "Sitting",
    "add_questions",
    "choose_items",
    "forecast",
]
