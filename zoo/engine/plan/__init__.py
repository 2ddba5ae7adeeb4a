"""Plans: a traced graph is fused, laid out in one arena, and replayed by the core."""
