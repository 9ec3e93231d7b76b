from tests.production.faults.limit_race import faults_in, race


async def test_eight_workers_on_postgresql_never_overdraw_a_limit_though_they_are_killed(postgres_url, tmp_path):
    assert faults_in(await race(postgres_url, tmp_path, rounds=3), 3) == []
