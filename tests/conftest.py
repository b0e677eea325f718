from pathlib import Path

from hypothesis import HealthCheck, settings

pytest_plugins = [
    f"tests.support.{name}"
    for name in ("postgres", "mosquitto", "kafka", "node")
    if (Path(__file__).parent / "support" / f"{name}.py").exists()
]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
