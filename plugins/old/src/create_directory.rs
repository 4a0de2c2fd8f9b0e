use bx_plugin::{Context, Result, bail, tool};

/// Creates a folder and any missing parents. One that exists is left as it is.
#[tool(idempotent)]
pub fn create_directory(path: String, context: &Context) -> Result<String> {
    let root = crate::root(context)?;
    let folder = root.resolve(&path)?;
    if let Ok(existing) = folder.metadata() {
        if !existing.is_dir() {
            bail!("{folder} exists and is not a folder. Choose another name.");
        }
        return Ok(format!("{folder} already exists."));
    }
    let mut transaction = root.transaction([&folder])?;
    transaction.create_dir(&folder)?;
    transaction.commit()?;
    Ok(format!("Created {folder}."))
}
