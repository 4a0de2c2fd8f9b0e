pub mod kill_process;
pub mod list_sessions;
pub mod read_process_output;
pub mod run_terminal_command;
pub mod write_stdin;
