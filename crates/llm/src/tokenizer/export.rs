//! Writes a tokenizer as the metadata of a GGUF file.

use std::collections::HashMap;

use serde_json::Value;
use tercet::io::GgufValue;

use super::rules::{self, BYTE, CONTROL, NORMAL, SPACE, UNKNOWN, UNUSED, USER_DEFINED, WORD_RULES};
use super::{Tokenizer, guarded};
use crate::error::{Parsed, require};
use crate::metadata::Metadata;

impl Tokenizer {
    /// What [`Tokenizer::from_gguf`] reads, for a model with `vocabulary` logits.
    pub(crate) fn to_gguf(&self, vocabulary: usize) -> Parsed<Metadata> {
        let json = serde_json::to_value(&self.inner).map_err(|error| error.to_string())?;
        let model = &json["model"];
        require!(model["type"] == "BPE", "GGUF has no tokenizer of the type {}", model["type"]);
        let merges: Vec<[String; 2]> =
            serde_json::from_value(model["merges"].clone()).map_err(|error| error.to_string())?;
        let unknown = model["unk_token"].as_str().and_then(|token| self.inner.token_to_id(token));
        let of_pieces = model["byte_fallback"] == true;
        let (tokens, types) = self.tokens(vocabulary, of_pieces, unknown)?;
        let probe =
            |framed| guarded(|| self.inner.encode("a", framed)).map_err(|error| error.to_string());

        let mut own = Vec::<(_, GgufValue)>::new();
        if of_pieces {
            own.push(("model", "llama".into()));
            own.push(("scores", scores(&tokens, &merges).into()));
            own.push((
                "add_space_prefix",
                probe(false)?.get_tokens().concat().starts_with(SPACE).into(),
            ));
        } else {
            own.push(("model", "gpt2".into()));
            own.push(("pre", word_rule(&json["pre_tokenizer"])?.into()));
            own.push(("merges", Vec::from_iter(merges.iter().map(|pair| pair.join(" "))).into()));
        }
        own.push((
            "add_bos_token",
            (probe(true)?.get_ids().first() != probe(false)?.get_ids().first()).into(),
        ));
        own.extend([("tokens", tokens.into()), ("token_type", types.into())]);
        let mut others = self.stop.iter().copied().filter(|&id| Some(id) != self.eos);
        let ids = [
            ("bos_token_id", self.bos),
            ("eos_token_id", self.eos),
            ("eot_token_id", others.next_back()),
            ("eom_token_id", others.next_back()),
            ("unknown_token_id", unknown),
        ];
        own.extend(ids.into_iter().filter_map(|(key, id)| Some((key, id?.into()))));
        let own = own.into_iter().map(|(key, value)| (format!("tokenizer.ggml.{key}"), value));
        Ok(own
            .chain(
                self.template.clone().map(|text| ("tokenizer.chat_template".into(), text.into())),
            )
            .collect())
    }

    /// The text and the type of each token. Models often have more logits than tokens.
    fn tokens(
        &self,
        count: usize,
        of_pieces: bool,
        unknown: Option<u32>,
    ) -> Parsed<(Vec<String>, Vec<i32>)> {
        let needed = self.inner.get_vocab(true).into_values().max().map_or(0, |id| id as usize + 1);
        require!(needed <= count, "the tokenizer has {needed} tokens, and the model only {count}");
        let added = self.inner.get_added_tokens_decoder();
        let typed = (0..count as u32).map(|id| {
            let Some(token) = self.inner.id_to_token(id) else {
                return (format!("[PAD{id}]"), UNUSED);
            };
            let kind = match added.get(&id) {
                _ if unknown == Some(id) => UNKNOWN,
                Some(added) if added.special => CONTROL,
                Some(_) => USER_DEFINED,
                None if of_pieces && token.len() == 6 && token.starts_with("<0x") => BYTE,
                None => NORMAL,
            };
            (token, kind)
        });
        Ok(typed.map(|(token, kind)| (token, kind as i32)).unzip())
    }
}

fn word_rule(pre_tokenizer: &Value) -> Parsed<&'static str> {
    let own = Some(rules::steps(pre_tokenizer));
    let found = WORD_RULES
        .into_iter()
        .find(|name| rules::pre_tokenizer(name).map(|known| rules::steps(&known)) == own);
    found.ok_or_else(|| format!("the pre-tokenizer is none of {}", WORD_RULES.join(", ")))
}

/// Scores that put tokens in the order of the first merge that makes each.
fn scores(tokens: &[String], merges: &[[String; 2]]) -> Vec<f32> {
    let ranks: HashMap<_, _> =
        merges.iter().enumerate().rev().map(|(rank, pair)| (pair.concat(), rank)).collect();
    tokens.iter().map(|token| -(ranks.get(token).copied().unwrap_or(merges.len()) as f32)).collect()
}
