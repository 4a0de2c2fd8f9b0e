//! Takes a session's work dir from the client's roots, where the user has asked for that.

use serde_json::Map;
use url::Url;

use crate::RpcError;
use crate::call::Exchange;
use crate::questions::Method;

impl Exchange {
    /// Asks for the roots before the first call, and again once the client says that they changed.
    /// If that fails, so does the call: it would otherwise run in a folder that nobody chose.
    pub async fn follow_roots(&self) -> Result<(), RpcError> {
        if !self.declared()["roots"].is_object() || !self.revision.has_initialize() {
            return Ok(());
        }
        let mut followed = self.shared.followed_roots.lock().await;
        let version = Some(self.shared.client.lock().roots_version);
        if *followed == version {
            return Ok(());
        }
        let answer = self.ask(Method::Roots, Map::new()).await?;
        if let Some(uri) = answer["roots"][0]["uri"].as_str() {
            let folder = Url::parse(uri).ok().filter(|url| url.scheme() == "file");
            let folder = folder.and_then(|url| url.to_file_path().ok());
            let folder = folder.filter(|path| path.to_str().is_some() && path.is_dir()).ok_or_else(|| {
                RpcError::internal(format!("The client's first root, {uri}, is not a folder on this machine, so it cannot be the work dir."))
            })?;
            let folder = match &self.shared.options.enter_work_dir {
                Some(enter) => enter(folder).await.map_err(RpcError::internal)?,
                None => folder,
            };
            self.shared.session.set_work_dir(folder.into());
        }
        *followed = version;
        Ok(())
    }
}
