"""The log-probability of every token of texts of any length."""

from collections.abc import Generator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from llmscope.core.batching import batches
from llmscope.core.network import Network
from llmscope.core.windows import Scores, Sequence, windows
from llmscope.schema.results import Progress

HEAD_ROWS = 512  # positions that go through the head at once


def score(
    network: Network,
    sequences: list[Sequence],
    size: int,
    stride: int,
    detail: bool = False,
    groups: NDArray[np.float32] | None = None,  # [group, token]: 1 for a member
) -> Generator[Progress, None, list[Scores]]:
    jobs = [(n, window) for n, sequence in enumerate(sequences) for window in windows(sequence, size, stride)]
    lengths = [sequences[n].lead + window.scored.stop - 1 - window.start for n, window in jobs]
    membership = None if groups is None else torch.from_numpy(groups).to(network.device)
    tables = [np.zeros((len(each.scored), 4 + (0 if groups is None else len(groups)))) for each in sequences]

    done, total = 0, sum(lengths)
    for batch in batches(lengths, network.batch_tokens):
        if done:
            yield Progress(done / total)
        read, firsts, targets = [], [], []
        for n, (start, scored) in (jobs[i] for i in batch):
            ids, lead, _ = sequences[n]
            read.append(ids[:lead] + ids[start : scored.stop - 1])  # the last token predicts nothing wanted
            firsts.append(len(read[-1]) - len(scored))
            targets += [*ids[scored.start : scored.stop], 0][: len(scored)]
        hidden = torch.cat(network.hidden(read, firsts))
        blocks = zip(hidden.split(HEAD_ROWS), network.tensor([targets])[0].split(HEAD_ROWS), strict=True)
        rows = torch.cat([_score_block(network, *block, detail, membership) for block in blocks]).numpy()
        for n, (_, scored) in (jobs[i] for i in batch):
            at = scored.start - sequences[n].scored.start
            tables[n][at : at + len(scored)], rows = rows[: len(scored)], rows[len(scored) :]
        done += sum(lengths[i] for i in batch)
    return [Scores(table[:, 0], table[:, 1], table[:, 2], table[:, 3], table[:, 4:]) for table in tables]


@torch.inference_mode()
def _score_block(network: Network, hidden: Tensor, targets: Tensor, detail: bool, groups: Tensor | None) -> Tensor:
    """A softmax taken one slice of the vocabulary at a time. The columns are those of `Scores`."""
    target_logit = torch.zeros(len(targets), dtype=torch.float64, device="cpu")
    peaks, sums, moments, masses, kept = [], [], [], [], []
    first = 0
    for logits in network.logit_slices(hidden):  # [position, slice]
        last = first + logits.shape[1]
        here = (first <= targets) & (targets < last)
        target_logit[here.cpu()] = logits[here, targets[here] - first].cpu().double()
        peak = logits.amax(1, keepdim=True).clamp_(min=-1e30)
        if detail:
            kept.append(logits)
            shifted = (logits - peak).clamp_(min=-1e4)  # 0 * -inf is NaN
            exps = shifted.exp()
            moments.append(shifted.mul_(exps).sum(1))
        else:
            exps = logits.sub_(peak).exp_()
        peaks.append(peak[:, 0])
        sums.append(exps.sum(1))
        if groups is not None:
            members = groups[:, first:last].to(exps.dtype)
            masses.append(exps[:, : members.shape[1]] @ members.T)
        first = last

    def gathered(parts: list[Tensor]) -> Tensor:  # [position, slice, ...]
        return torch.stack(parts, dim=1).cpu().double()

    peak, exp_sum = network.checked(gathered(peaks)), gathered(sums)
    log_total = (peak + exp_sum.log()).logsumexp(1, keepdim=True)
    offset = peak - log_total  # turns a slice's shifted logits into log-probabilities
    table = torch.zeros(len(targets), 4, dtype=torch.float64)
    table[:, 0] = target_logit - log_total[:, 0]
    if detail:
        table[:, 1], table[:, 3] = _rank_and_best(kept, target_logit, peak.argmax(1))
        table[:, 2] = -(offset.exp() * (gathered(moments) + offset * exp_sum)).sum(1)
    if groups is None:
        return table
    return torch.cat([table, (gathered(masses).log() + offset[..., None]).logsumexp(1)], dim=1)


def _rank_and_best(slices: list[Tensor], target_logit: Tensor, best_slice: Tensor) -> tuple[Tensor, Tensor]:
    """How many logits are above the target's, plus one, and the id of the largest. It overwrites the slices."""
    own = target_logit.to(slices[0])[:, None]
    rank, best, first = torch.ones_like(target_logit), torch.zeros_like(best_slice), 0
    for nth, logits in enumerate(slices):
        rows = best_slice == nth
        best[rows] = first + logits[rows.to(logits.device)].argmax(1).cpu()
        rank += logits.gt_(own).sum(1).cpu()
        first += logits.shape[1]
    return rank, best
