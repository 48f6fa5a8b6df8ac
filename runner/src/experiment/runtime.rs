//! The engine, image, model and credential that some cells run with.

use std::path::{Path, PathBuf};

use hx_contract::settings::Settings;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::machine::config::{self, Choices, ContainerSetup, Project, Purpose};
use crate::machine::store::{Home, Manifest};
use crate::recorded::run::Launcher;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Runtime {
    pub choices: Choices,
    pub image_id: Option<String>,
    pub pass_secrets: bool,
    /// The model is not the recording's, so it must be named again when the experiment goes on.
    pub names_the_model: bool,
    /// The top of the repository whose `hx.yaml` holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<PathBuf>,
    /// How the samples' settings differ from the recording's.
    pub overrides: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct RuntimeRequest<'a> {
    pub flags: &'a Choices,
    /// In place of the model that the flags or the recording name.
    pub model: Option<&'a str>,
    /// Of a run that this home recorded.
    pub manifest: Option<&'a Manifest>,
    pub settings: &'a Settings,
    /// False for another agent's transcript, which has none to keep.
    pub has_settings: bool,
    pub pass_secrets: bool,
    pub project: &'a Project,
    /// Texts that get stored and reported as they are, each with what to call it.
    pub stored: &'a [(&'static str, String)],
}

impl Runtime {
    pub async fn connect(home: &Home, request: RuntimeRequest<'_>) -> Result<(Self, Launcher)> {
        let RuntimeRequest { manifest, settings, has_settings, pass_secrets, .. } = request;
        let flags = Choices {
            model: request.model.map(str::to_owned).or(request.flags.model.clone()),
            ..request.flags.clone()
        };
        let recorded = manifest.map(|manifest| &manifest.choices);
        let setup = resolve(home, &flags, request.project, recorded, settings, has_settings, pass_secrets)?;
        if let Some((what, _)) = request.stored.iter().find(|(_, text)| setup.masker.finds(text.as_bytes())) {
            return Err(Error::usage(format!("{what} holds the value of a secret variable"))
                .hint("write '$NAME' there, and give --pass-secrets"));
        }
        if flags.is_another_agent {
            setup.require_access_of_its_own()?;
        }
        let used = with_the_recorded_name(setup.settings_over(settings)?, settings).masked(&setup.masker);
        let pinned = manifest.filter(|it| it.choices.image.as_ref() == Some(&setup.image) && flags.image.is_none());
        let launcher = Launcher::connect(home, setup, pinned.and_then(|it| it.image_id.as_deref())).await?;
        let runtime = Self {
            choices: launcher.setup.choices.clone(),
            image_id: launcher.image_id(),
            pass_secrets,
            names_the_model: used.model != settings.model,
            project: request.project.file.as_deref().and_then(Path::parent).map(Path::to_owned),
            overrides: differences(settings, &used),
        };
        Ok((runtime, launcher))
    }

    /// `flags` can supply what was not stored, such as a key. `recorded` are the settings in one of its forks.
    pub(super) async fn reconnect(&self, home: &Home, flags: &Choices, recorded: &Settings) -> Result<Launcher> {
        let (setup, overrides) = self.resolve_again(home, flags, recorded)?;
        if overrides != self.overrides {
            return Err(Error::usage("the local settings have changed since this experiment started")
                .hint("restore them, or start a new one"));
        }
        Launcher::connect(home, setup, self.image_id.as_deref()).await
    }

    /// One like it, with another model and that model's credential.
    pub(super) async fn with_model(
        &self,
        home: &Home,
        flags: &Choices,
        recorded: &Settings,
        model: &str,
    ) -> Result<(Self, Launcher)> {
        let choices = Choices { model: Some(model.to_owned()), ..self.choices.clone() };
        let runtime = Self { choices, names_the_model: true, ..self.clone() };
        let (setup, overrides) = runtime.resolve_again(home, flags, recorded)?;
        let launcher = Launcher::connect(home, setup, self.image_id.as_deref()).await?;
        Ok((Self { choices: launcher.setup.choices.clone(), overrides, ..runtime }, launcher))
    }

    /// With how its settings then differ from the recording's.
    fn resolve_again(
        &self,
        home: &Home,
        flags: &Choices,
        recorded: &Settings,
    ) -> Result<(ContainerSetup, Vec<String>)> {
        // Flags of the first start that override the recording must hold for the later samples too.
        let is_repeated = |name: &String| flags.env.iter().any(|flag| flag.name == *name);
        let earlier = self.choices.env.iter().filter(|flag| !is_repeated(&flag.name));
        let flags = Choices {
            env: earlier.chain(&flags.env).cloned().collect(),
            environment: self.choices.environment.clone().filter(|_| self.choices.overrides_settings),
            model: self.choices.model.clone().filter(|_| self.names_the_model),
            ..Choices::default()
        };
        let project = self.project.as_deref().map(Project::load).transpose()?.unwrap_or_default();
        let setup = resolve(home, &flags, &project, Some(&self.choices), recorded, true, self.pass_secrets)?;
        let mut used = setup.settings_over(recorded)?;
        if !self.names_the_model {
            used = with_the_recorded_name(used, recorded);
        }
        let overrides = differences(recorded, &used.masked(&setup.masker));
        Ok((setup, overrides))
    }
}

fn resolve(
    home: &Home,
    flags: &Choices,
    project: &Project,
    recorded: Option<&Choices>,
    settings: &Settings,
    has_settings: bool,
    pass_secrets: bool,
) -> Result<ContainerSetup> {
    let (transcripts_model, agent) = (settings.model.as_deref(), settings.agent);
    ContainerSetup::resolve(
        home,
        flags,
        project,
        Purpose::Fork { recorded, transcripts_model, has_settings, pass_secrets, agent },
    )
}

/// Another name for the recorded model overrides nothing.
fn with_the_recorded_name(used: Settings, recorded: &Settings) -> Settings {
    let is_same_model = used.model.as_deref().is_some_and(|name| config::is_model_of(recorded, name));
    if !is_same_model || used.custom_endpoint {
        return used;
    }
    Settings { model: recorded.model.clone(), answering_model: recorded.answering_model.clone(), ..used }
}

fn differences(recorded: &Settings, used: &Settings) -> Vec<String> {
    let (recorded, used) = (serde_json::json!(recorded), serde_json::json!(used));
    let settings = used.as_object().into_iter().flatten().filter(|(key, _)| *key != "version");
    let changed = settings.filter(|(key, value)| recorded[key] != **value);
    changed.map(|(key, value)| format!("{key}: {} → {value}", recorded[key])).collect()
}
