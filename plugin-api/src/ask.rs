//! Lets a handler ask the client questions. The call ends with an input-required result, and the
//! host repeats it with the answers.

use std::sync::{MutexGuard, PoisonError};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::context::Request;
use crate::error::ErrorKind;
use crate::{Context, Error, Result, schema};

/// A question for the user, the model or the client. [`Context::ask`] has an example.
#[derive(Clone, Debug)]
pub struct Ask {
    method: &'static str,
    params: Value,
}

impl Ask {
    /// Asks the user to fill in `T`, a struct of strings, numbers, booleans and plain enums.
    pub fn form<T: JsonSchema>(message: &str) -> Self {
        let mut schema = schema::for_input::<T>();
        if let Some(schema) = schema.as_object_mut() {
            schema.shift_remove("additionalProperties");
        }
        Self::elicitation(json!({"message": message, "requestedSchema": schema}))
    }

    /// Asks the client's model for a reply to `prompt`.
    pub fn model(prompt: &str, max_tokens: u32) -> Self {
        let message = json!({"role": "user", "content": {"type": "text", "text": prompt}});
        Self::sampling(json!({"messages": [message], "maxTokens": max_tokens}))
    }

    /// Asks for the folders that are open in the client.
    pub fn roots() -> Self {
        Self {
            method: "roots/list",
            params: json!({}),
        }
    }

    /// Builds any `elicitation/create` request from its parameters.
    pub fn elicitation(params: Value) -> Self {
        Self {
            method: "elicitation/create",
            params,
        }
    }

    /// Builds any `sampling/createMessage` request from its parameters.
    pub fn sampling(params: Value) -> Self {
        Self {
            method: "sampling/createMessage",
            params,
        }
    }

    fn capability(&self) -> &str {
        self.method.split('/').next().unwrap_or_default()
    }

    fn is_answered_by(&self, answer: &Value) -> bool {
        match self.capability() {
            "elicitation" => answer["action"].is_string(),
            "sampling" => answer.get("content").is_some(),
            _ => answer["roots"].is_array(),
        }
    }
}

/// The client's answer to an [`Ask`].
#[derive(Clone, Debug)]
pub struct Answer(Value);

impl Answer {
    /// The form that the user filled in, or `None` if they declined or closed it.
    pub fn form<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        if self.0["action"] != "accept" {
            return Ok(None);
        }
        let form = serde_path_to_error::deserialize(self.0.get("content").unwrap_or(&json!({})))
            .map_err(|error| format!("The answer does not fit the form: {error}"))?;
        Ok(Some(form))
    }

    /// The text of the model's reply.
    pub fn text(&self) -> String {
        let content = &self.0["content"];
        let blocks = content
            .as_array()
            .map_or(std::slice::from_ref(content), Vec::as_slice);
        blocks
            .iter()
            .filter_map(|block| block["text"].as_str())
            .collect()
    }

    /// The URIs of the client's roots.
    pub fn roots(&self) -> Vec<&str> {
        let roots = self.0["roots"].as_array().into_iter().flatten();
        roots.filter_map(|root| root["uri"].as_str()).collect()
    }

    /// The answer as the client sent it.
    pub fn json(&self) -> &Value {
        &self.0
    }
}

/// The answers and values that are carried from one round to the next. The host signs them, so a
/// client cannot change them.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct RequestState {
    answers: Map<String, Value>,
    values: Map<String, Value>,
}

impl RequestState {
    pub(crate) fn restore(request: &Request) -> Self {
        let state = request.request_state.as_deref();
        state
            .and_then(|state| serde_json::from_str(state).ok())
            .unwrap_or_default()
    }
}

impl Context<'_> {
    /// Asks the client a question, under a `key` that is unique within the call.
    ///
    /// The first time, this returns an error: pass it on with `?`. The host gets the answer and
    /// **runs your function again from its start**, and this time the answer is returned. So ask
    /// before you change anything.
    ///
    /// ```
    /// use bx_plugin::{Ask, Context, Result, json};
    ///
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Person {
    ///     name: String,
    /// }
    ///
    /// /// Greets whoever is there.
    /// #[bx_plugin::tool(read_only)]
    /// fn greet(context: &Context) -> Result<String> {
    ///     let answer = context.ask("who", Ask::form::<Person>("Who are you?"))?;
    ///     let person: Person = answer.form()?.ok_or("The user gave no name.")?;
    ///     Ok(format!("Hello, {}!", person.name))
    /// }
    ///
    /// bx_plugin::export!(greet);
    ///
    /// fn main() {
    ///     let answer = json!({"action": "accept", "content": {"name": "Ann"}});
    ///     let plugin = bx_plugin::test_plugin!().answer("who", answer);
    ///     assert_eq!(plugin.call("greet", json!({})).text(), "Hello, Ann!");
    /// }
    /// ```
    pub fn ask(&self, key: &str, ask: Ask) -> Result<Answer> {
        self.ask_all([(key, ask)]).map(|[answer]| answer)
    }

    /// Like [`Context::ask`], but asks several questions in one round.
    pub fn ask_all<const N: usize>(&self, asks: [(&str, Ask); N]) -> Result<[Answer; N]> {
        let mut state = self.request_state();
        let mut unanswered = Map::new();
        let answers = asks.map(|(key, ask)| {
            let given = state
                .answers
                .get(key)
                .or(self.request.input_responses.get(key));
            let answer = given.filter(|answer| ask.is_answered_by(answer)).cloned();
            match &answer {
                Some(answer) => state.answers.insert(key.into(), answer.clone()),
                None => unanswered.insert(
                    key.into(),
                    json!({"method": ask.method, "params": ask.params}),
                ),
            };
            Answer(answer.unwrap_or_default())
        });
        if unanswered.is_empty() {
            return Ok(answers);
        }
        Err(Error(ErrorKind::InputRequired(Box::new(json!({
            "resultType": "input_required",
            "inputRequests": unanswered,
            "requestState": serde_json::to_string(&*state)?,
        })))))
    }

    /// Whether the client supports this kind of question. If it does not, asking fails the call.
    pub fn can_ask(&self, ask: &Ask) -> bool {
        self.request.client_capabilities[ask.capability()].is_object()
    }

    /// Runs `compute` in the first round only, and returns the same value after each [`Context::ask`].
    ///
    /// The client holds the value between rounds. It can read the value, but not change it.
    pub fn once<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if let Some(value) = self.request_state().values.get(key) {
            return Ok(T::deserialize(value)?);
        }
        let value = compute()?;
        self.request_state()
            .values
            .insert(key.into(), serde_json::to_value(&value)?);
        Ok(value)
    }

    fn request_state(&self) -> MutexGuard<'_, RequestState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
