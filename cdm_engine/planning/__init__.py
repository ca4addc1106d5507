"""Plans a paper from calibrated items: its accuracy, the questions to add, the items to choose."""

from cdm_engine.planning.adding import add_questions
from cdm_engine.planning.bank import Bank
from cdm_engine.planning.choosing import Clash, Limit, choose_items
from cdm_engine.planning.rehearsal import Forecast, Sitting, forecast

__all__ = ["Bank", "Clash", "Forecast", "Limit", "Sitting", "add_questions", "choose_items", "forecast"]
