"""A training command that is no sweep: its config, its job and its summary."""

from pathlib import Path

from hydra import compose
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from clue_ft.config.keys import check_keys
from clue_ft.config.overrides import hydra_session, is_sweep, parse
from clue_ft.config.schema import Config
from clue_ft.launch.job import Job
from clue_ft.launch.packing import noting_earlier_zip, submit_if_asked
from clue_ft.pipeline.configure import to_config
from clue_ft.reports.summary import summarize
from clue_ft.results.status import record_job
from clue_ft.utils.environment import is_main_process


def show_config(overrides: list[str]) -> str:
    with hydra_session():
        check_keys(composed := compose("config", overrides))
        return OmegaConf.to_yaml(composed)


def single_config(overrides: list[str]) -> Config | None:
    """Return the config of the command's one job, or None if it asks for a sweep. Needs a Hydra session."""
    if is_sweep(overrides):
        return None
    composed = compose("config", overrides, return_hydra_config=True)
    # Hydra uses a launcher only in a sweep, and a job that was meant for Slurm must not train on the login node.
    has_launcher = composed.hydra.runtime.choices["hydra/launcher"] != "basic"
    if has_launcher or composed.hydra.mode == RunMode.MULTIRUN or composed.sweep.grid or has_every_fold(composed):
        return None
    with open_dict(composed):
        del composed["hydra"]
    return to_config(composed)


def has_every_fold(composed: DictConfig) -> bool:
    return bool(composed.data.folds) and composed.data.fold is None


def run_single(config: Config, overrides: list[str]) -> None:
    folder = Job(config).run()
    if not is_main_process():
        return
    # The job may have failed in a sweep, which spells its overrides like this. `status` should forget that.
    spelled = [f"{each.get_key_element()}={each.get_value_element_as_str()}" for each in parse(overrides)]
    record_job(Path(config.output_dir), spelled, None)
    print(summarize(folder), flush=True)
    with noting_earlier_zip(config):
        submit_if_asked(config, [folder])
