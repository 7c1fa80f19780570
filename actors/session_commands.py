"""What the pool does when the user speaks to one session."""

from concurrent.futures import Future
from typing import Literal

from ..storage.conversation import UserMessage
from ..storage.dossier import Steer
from ..storage.errors import UsageError
from ..storage.sessions import Draft
from ..storage.spec import render_spec
from . import clerk, commands
from .activity import Chatting
from .commands import SessionCommand, SessionState
from .run import Run
from .seat import Seat

# What a message did: steered the goal, joined the reply under way, or began a reply.
Heard = Literal["steered", "joined", "began"]


def perform(seat: Seat, command: SessionCommand) -> object:
    activity = seat.activity
    match command:
        case commands.Describe() | commands.CloseSession():
            return _describe(seat)
        case commands.Vacate() | commands.Interrupt() if activity is None:
            over: Future[None] = Future()
            over.set_result(None)
            return over
        case commands.Vacate() if activity:
            activity.leave()
            return activity.over
        case commands.Interrupt(reason) if activity:
            activity.interrupt(reason)
            return activity.over
        case commands.Chat():
            return _chat(seat, command)
        case commands.Answer(question_id, text):
            question = seat.question
            if question is None or question.asked.id != question_id:
                return False
            seat.question = None
            question.answer.set_result(text)
            return True
        case commands.AnswerTasks(plan_id, accepted):
            return clerk.answer_plan(seat, plan_id, accepted=accepted)
        case commands.EndAudit(then):
            if not isinstance(activity, Run):
                raise UsageError("no audit is under way any more")
            return activity.end_audit(then)
        case commands.Focus(goal_id) if activity is None:
            return seat.focus_on(goal_id, "selected" if goal_id else "unfocused")
        case commands.SetDraft(draft) if activity is None:
            return _set_draft(seat, draft)
        case _:
            raise UsageError("this session is busy: pause its work first")


def _chat(seat: Seat, chat: commands.Chat) -> Heard | None:
    activity = seat.activity
    if activity.stopping if activity else chat.rig is None:
        return None
    if isinstance(activity, Run):
        activity.obey(Steer(chat.text))
        return "steered"
    if chat.text:
        seat.notes.append(UserMessage(chat.text, "person"))
    if (draft := seat.standing.draft) and draft.id == clerk.OFFER:  # talking on declines it
        seat.set_draft(None)
    if activity is None and chat.rig:
        seat.begin(Chatting(seat, chat.rig))
        return "began"
    return "joined"


def _set_draft(seat: Seat, draft: Draft | None) -> None:
    before = seat.standing.draft
    seat.set_draft(draft)
    if not (draft and draft.proposal and before and before.proposal):
        seat.notes.clear()  # they were about the draft that has gone
    elif (spec := draft.proposal.terms.spec) != before.proposal.terms.spec:
        text = f"The user edited your proposal. Go on from their version:\n\n{render_spec(spec)}"
        seat.notes[:] = [UserMessage(text)]


def _describe(seat: Seat) -> SessionState:
    match seat.activity:
        case None:
            doing = "nothing"
        case activity if activity.stopping:
            doing = "stopping"
        case Run(dossier=dossier):
            doing = "verifying" if dossier.claim else "working"
        case _:
            doing = "chatting"
    return SessionState(
        seat.id,
        seat.standing.focus,
        seat.standing.draft,
        doing,
        seat.question and seat.question.asked,
        seat.plan and seat.plan.proposed,
    )
