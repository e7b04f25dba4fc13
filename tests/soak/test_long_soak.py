import pytest

from accelbench.services.supervisor import store
from accelbench.verification.verify import verify

from support.long_soak import WATTS, LongSoak


@pytest.mark.slow
@pytest.mark.asyncio
async def test_simulated_hours_keep_their_percentiles_and_energy_in_few_intervals(tmp_path):
    soak = LongSoak(tmp_path, days=0.1)
    report = await soak.run()
    assert verify(report) == []
    (model,) = report.soak.models
    assert model.calls == soak.calls_by_us.sum()
    assert model.latency_ms.p99 == pytest.approx(soak.exact_p99_ms(), rel=0.005)
    assert model.power.mean_w == pytest.approx(WATTS, rel=0.001)
    assert len(report.soak.evidence.strands[0].intervals) < 300


@pytest.mark.asyncio
async def test_a_power_cut_can_only_take_what_was_written_since_the_last_sync(
    tmp_path, monkeypatch
):
    now_s, synced = [0.0], []
    monkeypatch.setattr(store, "time", type("Clock", (), {"monotonic": lambda: now_s[0]}))
    kept = store.Store(tmp_path / "jobs.sqlite", durable=True)
    kept._db.set_trace_callback(lambda sql: sql.endswith("= FULL") and synced.append(now_s[0]))
    for lap in range(1, 30):
        now_s[0] = 4.0 * lap
        kept.put("job", "lap", lap, lap)
        await kept.flush()
    kept.close()
    assert synced == [32, 64, 96]
