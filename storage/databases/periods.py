"""Which partition a time belongs to, and what it is called."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from storage.clock import SECOND, to_datetime, to_micros
from storage.names import fit

HOUR = 3600 * SECOND
# Rows with no time, or one outside these years, share one partition: the undated one.
FIRST_DATED = to_micros(datetime(1000, 1, 1, tzinfo=UTC))
END_OF_DATED = to_micros(datetime(9000, 1, 1, tzinfo=UTC))
UNDATED = -(2**62)  # Its start and end.


class Partition(NamedTuple):
    name: str
    table: str
    start: int
    end: int  # Exclusive.


class Scheme(NamedTuple):
    """As in AnyLog, periods of several units restart with the enclosing unit, so the last one can be short."""

    column: str
    size: int
    unit: str

    def partition(self, table: str, time: int) -> Partition:
        if not FIRST_DATED <= time < END_OF_DATED:
            return Partition(fit(f"_headrace_undated_{table}", f"_{self._kind()}"), table, UNDATED, UNDATED)
        start, end, label = self._period(to_datetime(time))
        name = fit(f"par_{table}", f"_{label}_{self._kind()}")
        return Partition(name, table, max(to_micros(start), FIRST_DATED), min(to_micros(end), END_OF_DATED))

    def partitions(self, table: str, hours: Iterable[int]) -> Iterator[Partition]:
        """The partition of each hour since 1970. None is shorter than an hour. Quickest when the hours are in order."""
        partition = None
        for hour in hours:
            if partition is None or not partition.start <= hour * HOUR < partition.end:
                partition = self.partition(table, hour * HOUR)
            yield partition

    def _kind(self) -> str:
        column = self.column.encode()[:24].decode(errors="ignore")
        return f"{self.unit[0]}{self.size:02}_{column}"

    def _period(self, moment: datetime) -> tuple[datetime, datetime, str]:
        year, size = moment.year, self.size
        if self.unit == "year":
            year -= year % size
            return _month(year, 0), _month(year + size, 0), f"{year}"
        if self.unit == "month":
            index = (moment.month - 1) // size
            start, end = _month(year, index * size), _month(year, min((index + 1) * size, 12))
            return start, end, f"{year}_{index + (size == 1):02}"
        if self.unit == "week":
            year = moment.isocalendar().year
            first, limit, step, prefix = _first_monday(year), _first_monday(year + 1), timedelta(weeks=size), f"{year}"
        elif self.unit == "day":
            first, limit = _month(year, moment.month - 1), _month(year, moment.month)
            step, prefix = timedelta(days=size), f"{moment:%Y_%m}"
        else:
            first = datetime(year, moment.month, moment.day, tzinfo=UTC)
            limit, step, prefix = first + timedelta(days=1), timedelta(hours=size), f"{moment:%Y_%m_%d}"
        index = (moment - first) // step
        # Single days and weeks go by their calendar numbers, which start at 1.
        label = f"{prefix}_{index + (size == 1 and self.unit != 'hour'):02}"
        return first + index * step, min(first + (index + 1) * step, limit), label


def _month(year: int, months_after_january: int) -> datetime:
    return datetime(year + months_after_january // 12, months_after_january % 12 + 1, 1, tzinfo=UTC)


def _first_monday(iso_year: int) -> datetime:
    return datetime.fromisocalendar(iso_year, 1, 1).replace(tzinfo=UTC)
