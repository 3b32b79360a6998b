//! The mock agent's program.

fn main() -> std::io::Result<()> {
    spine_mock_model::agent::serve()
}
