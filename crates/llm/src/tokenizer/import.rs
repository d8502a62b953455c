//! Builds a tokenizer from the metadata of a GGUF file.

use std::collections::HashMap;

use serde_json::{Value, json};
use tokenizers::AddedToken;
use tokenizers::models::bpe::{BPE, Vocab};
use tokenizers::processors::template::{SpecialToken, TemplateProcessing};

use super::Tokenizer;
use super::rules::{self, CONTROL, SPACE, UNKNOWN, UNUSED, USER_DEFINED, WORD_RULES};
use crate::error::{Parsed, require};
use crate::metadata::{Metadata, Section};

/// Control tokens that end a reply, though files often do not say so.
const ENDINGS: [&str; 5] =
    ["<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|im_end|>", "<|endoftext|>"];
/// The longest token whose parts are looked for. Each costs the square of its length.
const MAX_MERGED: usize = 256;
/// The longest special token. The search for them costs up to a kilobyte for each of their bytes.
const MAX_ADDED: usize = 1024;

type Merges = Vec<(String, String)>;

impl Tokenizer {
    pub(crate) fn from_gguf(metadata: &Metadata) -> Parsed<Self> {
        let own = Section(metadata, "tokenizer.ggml");
        let (kind, tokens): (&str, Vec<&str>) = (own.required("model")?, own.required("tokens")?);
        let types: Vec<usize> = own.optional("token_type")?.unwrap_or_default();
        let id = |key: &str| -> Parsed<_> {
            let id =
                own.optional(&format!("{key}_token_id"))?.filter(|&id: &usize| id < tokens.len());
            Ok(id.map(|id| id as u32))
        };
        let (mut inner, adds_bos) = match kind {
            "gpt2" => of_bytes(own, &tokens)?,
            "llama" => (of_pieces(own, &tokens, id("unknown")?)?, true),
            _ => return Err(format!("the tokenizer {kind:?} is neither gpt2 nor llama")),
        };

        let typed = || tokens.iter().zip(&types).zip(0u32..);
        let added = typed()
            .filter(|((_, kind), _)| matches!(**kind, UNKNOWN | CONTROL | USER_DEFINED | UNUSED));
        let added = added.map(|((&token, &kind), _)| {
            AddedToken::from(token, kind != USER_DEFINED).normalized(false)
        });
        let added = Vec::from_iter(added);
        let longest = added.iter().map(|token| token.content.len()).max().unwrap_or(0);
        require!(longest <= MAX_ADDED, "a special token has {longest} bytes, over {MAX_ADDED}");
        inner.add_tokens(&added);

        let (bos, eos) = (id("bos")?, id("eos")?);
        if let Some(bos) = bos
            && own.optional("add_bos_token")?.unwrap_or(adds_bos)
        {
            let mut frame = TemplateProcessing::builder();
            frame.try_single("bos $A")?.special_tokens(vec![SpecialToken::from(("bos", bos))]);
            inner.with_post_processor(Some(frame.build().map_err(|error| error.to_string())?));
        }
        let endings =
            typed().filter(|((token, kind), _)| **kind == CONTROL && ENDINGS.contains(token));
        let mut stop = Vec::from_iter(
            endings.map(|(_, id)| id).chain(eos).chain(id("eot")?).chain(id("eom")?),
        );
        stop.sort_unstable();
        stop.dedup();
        let template =
            Section(metadata, "tokenizer").optional::<&str>("chat_template")?.map(String::from);
        Ok(Self { inner, template, bos, eos, stop })
    }
}

fn vocabulary(tokens: &[&str]) -> Vocab {
    tokens.iter().map(|&token| token.to_owned()).zip(0..).collect()
}

/// A tokenizer with the normalizer, the pre-tokenizer and the decoder that are given as JSON.
fn assemble(
    model: tokenizers::Result<BPE>,
    [normalizer, words, decoder]: [Value; 3],
) -> Parsed<tokenizers::Tokenizer> {
    fn part<T: serde::de::DeserializeOwned>(json: Value) -> Option<T> {
        serde_json::from_str(&json.to_string()).expect("the parts are written here")
    }
    // The error quotes a token, which may hold a line break.
    let model =
        model.map_err(|error| format!("the tokenizer: {}", error.to_string().escape_debug()));
    let mut tokenizer = tokenizers::Tokenizer::new(model?);
    tokenizer.with_normalizer(part::<tokenizers::NormalizerWrapper>(normalizer));
    tokenizer.with_pre_tokenizer(part::<tokenizers::PreTokenizerWrapper>(words));
    tokenizer.with_decoder(part::<tokenizers::DecoderWrapper>(decoder));
    Ok(tokenizer)
}

/// GPT-2's byte pairs, and whether a text starts with a token unless the file says.
fn of_bytes(own: Section, tokens: &[&str]) -> Parsed<(tokenizers::Tokenizer, bool)> {
    // Older files do not name the rule. These two architectures have only ever had one.
    let name: &str =
        match (own.optional("pre")?, Section(own.0, "general").required("architecture")?) {
            (Some(name), _) | (None, name @ "qwen2") => name,
            (None, "gpt2") => "gpt-2",
            _ => return Err("tokenizer.ggml.pre is missing; convert the model again".into()),
        };
    let unknown = || format!("the pre-tokenizer {name:?} is not one of {}", WORD_RULES.join(", "));
    let words = rules::pre_tokenizer(name).ok_or_else(unknown)?;
    let pair = |merge: &str| {
        let pair =
            merge.split_once(' ').ok_or_else(|| format!("the merge {merge:?} is not a pair"))?;
        Ok((pair.0.into(), pair.1.into()))
    };
    let merges =
        own.required::<Vec<&str>>("merges")?.into_iter().map(pair).collect::<Parsed<Merges>>()?;
    let is_like_llama = name.starts_with("llama") || name == "tekken";
    let model =
        BPE::builder().vocab_and_merges(vocabulary(tokens), merges).ignore_merges(is_like_llama);
    let normalizer = if name.contains("qwen") { json!({"type": "NFC"}) } else { Value::Null };
    let decoder = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false});
    Ok((assemble(model.build(), [normalizer, words, decoder])?, is_like_llama))
}

/// SentencePiece's pairs: any two neighbours merge that make a token, the best score first.
fn of_pieces(own: Section, tokens: &[&str], unknown: Option<u32>) -> Parsed<tokenizers::Tokenizer> {
    let scores: Vec<f64> = own.required("scores")?;
    require!(scores.len() == tokens.len(), "{} tokens have {} scores", tokens.len(), scores.len());
    let ids: HashMap<&str, usize> = tokens.iter().copied().zip(0..).collect();
    let mut order = Vec::from_iter((0..tokens.len()).filter(|&id| tokens[id].len() <= MAX_MERGED));
    order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    let mut merges = Merges::new();
    for token in order.into_iter().map(|id| tokens[id]) {
        let pairs = token.char_indices().skip(1).map(|(at, _)| token.split_at(at));
        let known = pairs.filter(|(left, right)| ids.contains_key(left) && ids.contains_key(right));
        merges.extend(known.map(|(left, right)| (left.into(), right.into())));
    }
    let mut model = BPE::builder()
        .vocab_and_merges(vocabulary(tokens), merges)
        .byte_fallback(true)
        .fuse_unk(true);
    if let Some(id) = unknown {
        model = model.unk_token(tokens[id as usize].into());
    }

    let replace = |from, to| json!({"type": "Replace", "pattern": {"String": from}, "content": to});
    let mut normalizers = vec![replace(" ", SPACE)];
    let mut decoders =
        vec![replace(SPACE, " "), json!({"type": "ByteFallback"}), json!({"type": "Fuse"})];
    if own.optional("add_space_prefix")?.unwrap_or(true) {
        normalizers.push(json!({"type": "Prepend", "prepend": SPACE}));
        decoders.push(json!({"type": "Strip", "content": " ", "start": 1, "stop": 0}));
    }
    let normalizer = json!({"type": "Sequence", "normalizers": normalizers});
    assemble(
        model.build(),
        [normalizer, Value::Null, json!({"type": "Sequence", "decoders": decoders})],
    )
}
