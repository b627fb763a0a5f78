"""The statements that programs are made of.

`$team` and `$player` stand for a variable in scope, and `$Team` and `$Player` declare one. `$id` is one of the inputs
`a` and `b`. What a program reads goes to `seen`, and so ends in a row. No step depends on the order of an unordered
collection or shows a generated key, since neither is fixed.
"""

from collections.abc import Iterator

from harness.generator.layout import Layout

# By the words that the layout must have.
_STEPS = {
    "": """
        jdbc.update("UPDATE team SET total = total + 100 WHERE id = ?", $id);
        jdbc.update("UPDATE team SET bonus = bonus + 100 WHERE id = ?", $id);
        seen.add(jdbc.update("UPDATE player SET score = score + ? WHERE id = ?", n, $id));
        seen.add(jdbc.queryForObject("SELECT total FROM team WHERE id = ?", Integer.class, $id));
        seen.add(jdbc.queryForObject("SELECT COUNT(*) FROM player", Long.class));
        seen.add(mapper.total($id));
        seen.add(mapper.raise($id, n));
        if (n > 1) throw new IllegalStateException();
        events.publishEvent(new Committed($id));
        events.publishEvent(new Committing($id));
    """,
    "plain": """
        jdbc.update("UPDATE team SET code = ? WHERE id = ?", n, $id);
        jdbc.update("INSERT INTO player (score, team_id) VALUES (?, ?)", n, $id);
        seen.add(jdbc.update("DELETE FROM team WHERE id = ?", $id));
        seen.add(jdbc.update("DELETE FROM player WHERE team_id = ?", $id));
        seen.add(jdbc.queryForObject("SELECT score FROM player WHERE team_id = ?", Integer.class, $id));
        seen.add(jdbc.queryForList("SELECT score FROM player WHERE score > ?", Integer.class, n).size());
        seen.add(mapper.total(a)); jdbc.update("UPDATE team SET total = 0"); seen.add(mapper.total($id));
        seen.add(mapper.lock($id));
        seen.add(mapper.primitiveTotal($id));
        seen.add(mapper.sum($id)); mapper.join($id, 1); seen.add(mapper.sum($id));
        seen.add(mapper.recode($id, n > 0 ? n : null));
        mapper.join($id, n);
        seen.add(mapper.roster($id).size());
        seen.add(mapper.only($id).score);
        mapper.only(2).score = 77; seen.add(mapper.only(2).score);
        events.publishEvent(new Abandoned($id));
    """,
    "jpa": """
        $team.setTotal($team.getTotal() + n);
        $team.setTotal(n);
        $team.setBonus(n);
        $team.setCode(n);
        $player.setScore($player.getScore() + n);
        $player.setScore(n);
        seen.add($team.getTotal());
        seen.add($team.getBonus());
        seen.add($player.getScore());
        seen.add($team.getId() == null);
        seen.add(em.contains($team));
        teams.save($team);
        teams.saveAndFlush($team);
        Team $Team = teams.save($team);
        players.save($player);
        em.persist($player);
        teams.delete($team);
        players.delete($player);
        players.deleteById($id);
        teams.flush();
        em.clear();
        em.detach($team);
        em.refresh($team);
        em.lock($team, LockModeType.PESSIMISTIC_WRITE);
        seen.add(teams.existsById($id));
        seen.add(players.count());
        seen.add(teams.countByTotalGreaterThan(10));
        seen.add(teams.nativeSum());
        seen.add(players.sum());
        seen.add(teams.raise($id, n));
        seen.add(teams.raiseAndClear($id, n));
        seen.add(players.deleteByScoreLessThan(n + 2));
        for (Player each : players.findByScoreGreaterThan(n)) each.setScore(each.getScore() + 1);
    """,
    "team-version": """
        seen.add($team.getVersion());
        em.lock($team, LockModeType.OPTIMISTIC_FORCE_INCREMENT);
        em.lock($team, LockModeType.OPTIMISTIC);
        jdbc.update("UPDATE team SET version = version + 1 WHERE id = ?", $id);
    """,
    "to-team": """
        $player.setTeam($team);
        $player.setTeam($team); players.save($player);
        $player.setTeam(null);
        seen.add($player.getTeam().getTotal());
        $player.getTeam().setTotal(n);
        seen.add(players.countByTeamId($id));
    """,
    "to-players": """
        $team.getPlayers().add($player);
        $team.getPlayers().remove($player);
        $team.getPlayers().clear();
        $team.getPlayers().removeIf(each -> each.getScore() > n);
        seen.add($team.getPlayers().size());
        seen.add($team.getPlayers().stream().mapToInt(Player::getScore).sum());
        for (Player each : $team.getPlayers()) each.setScore(7);
    """,
    "to-team to-players": """
        $team.getPlayers().add($player); $player.setTeam($team);
        $team.getPlayers().add($player); $player.setTeam($team); teams.save($team);
        $team.getPlayers().remove($player); $player.setTeam(null);
    """,
    "tags": """
        $team.getTags().add(em.find(Tag.class, 2L));
        $team.getTags().removeIf(each -> each.getId() == $id);
        $team.getTags().clear();
        seen.add($team.getTags().size());
    """,
    "marks": """
        $team.getMarks().add(n);
        $team.getMarks().remove(n);
        $team.setMarks(new HashSet<>(Set.of(n)));
        seen.add($team.getMarks().contains(n));
    """,
    "badge": """
        $team.setBadge(null);
        $team.setBadge(new Badge());
        $team.getBadge().setGrade(n);
        seen.add($team.getBadge() == null);
    """,
}
_SOURCES = {
    "jpa": """
        Team $Team = teams.findById($id).orElseThrow();
        Team $Team = teams.findById($id).orElseThrow();
        Team $Team = teams.findById(a).orElseThrow();
        Team $Team = teams.findOneById($id).orElseThrow();
        Team $Team = teams.getReferenceById($id);
        Team $Team = new Team(); $Team.setId(NEW_KEY);
        Team $Team = new Team(); $Team.setId($id); $Team.setTotal(n);
        Player $Player = players.findById($id).orElseThrow();
        Player $Player = players.findById($id).orElseThrow();
        Player $Player = players.findFirstByOrderByScoreDescIdAsc().orElseThrow();
        Player $Player = new Player(); $Player.setId(NEW_KEY); $Player.setScore(n);
    """,
    "jpa transaction": "Team $Team = teams.findLockedById($id).orElseThrow();",
    "to-players": "Team $Team = teams.withPlayers($id).orElseThrow();",
    "to-team": "Player $Player = new Player(); $Player.setId(NEW_KEY); $Player.setTeam($team);",
}


def steps(layout: Layout) -> list[str]:
    return [*_allowed(_STEPS, layout.words | {layout.text("jpa", "jpa", "plain")})]


def declarations(layout: Layout, kind: str, in_transaction: bool) -> list[str]:
    """The steps that give a new variable of that class."""
    words = layout.words | {"transaction" if in_transaction else ""}
    return [step for step in _allowed(_SOURCES, words) if step.startswith(kind)]


def _allowed(table: dict[str, str], words: frozenset[str]) -> Iterator[str]:
    for needed, lines in table.items():
        if words.issuperset(needed.split()):
            yield from (line.strip() for line in lines.strip().splitlines())
