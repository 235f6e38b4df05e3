"""Check token ids on the host. On a GPU, one that is out of range breaks every later call too."""

from vlmeval.errors import ItemError
from vlmeval.models.custom_code.forward import CustomForward
from vlmeval.models.loaded import LoadedModel
from vlmeval.models.local.work import Work


def check_ids(model: LoadedModel, work: Work) -> None:
    """A tokenizer may have more tokens than its model, and a text may spell one out."""
    network = model.network
    is_custom = isinstance(network, CustomForward)
    size = network.vocabulary if is_custom else network.get_input_embeddings().weight.shape[0]
    for span in work.spans:
        if max(span.ids) < size:
            continue
        # A model that places pictures itself may replace their tokens before it looks any up.
        replaced = network.placeholders if is_custom else [getattr(network.config, "image_token_id", None)]
        for token in span.ids:
            if token >= size and not (span.inputs and token in replaced):
                text = model.tokenizer.convert_ids_to_tokens(token)
                raise ItemError(
                    "The text holds {text}, which is token {token}, and the model has only {size} tokens.",
                    text=text,
                    token=token,
                    size=size,
                )
