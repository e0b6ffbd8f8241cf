"""`poolcert export`, which writes cases and their right answers for test rigs without Python."""
