"""Steps through the suspect objects of a review, and moves CloudCompare's 3D view to each."""

import numpy as np
from PySide6 import QtWidgets
from PySide6.QtGui import QKeySequence, QShortcut

from pointprior_cloudcompare.child.actions.review import Review, SuspectObject
from pointprior_cloudcompare.child.dialogs.comparison_view import ComparisonView, render_top_views
from pointprior_cloudcompare.child.dialogs.widgets import configure_window, create_button, create_label

_CONTEXT_METRES = 8.0
"""The width of the surroundings that the views show around an object."""
_DECISION_TEXTS = {None: "", True: " Accepted.", False: " Rejected."}


class ReviewDialog(QtWidgets.QDialog):
    """However it is closed, the decisions made so far stand. The menu's Undo reverses them."""

    def __init__(self, review: Review) -> None:
        super().__init__()
        self.review = review
        self.decisions: dict[int, bool] = {}
        self.object_index = 0
        configure_window(self, "Review")
        self.description_label = create_label()
        self._view = ComparisonView(("Now", "Proposed"), QtWidgets.QBoxLayout.Direction.LeftToRight)
        button_layout = QtWidgets.QHBoxLayout()
        button_definitions = [
            ("Accept", "A", "Give the object the proposed class, and lock it.", lambda: self._record_decision(True)),
            ("Reject", "R", "Keep the object's class, and lock it.", lambda: self._record_decision(False)),
            ("Back", "B", "Return to the previous object.", lambda: self._move_selection(-1)),
            ("Skip", "S", "Leave the object as it is.", lambda: self._move_selection(1)),
            ("Finish", "F", "Apply the decisions made so far.", self.accept),
        ]
        for text, key, tooltip, on_click in button_definitions:
            button = create_button(f"{text} ({key})", tooltip, on_click)
            shortcut = QShortcut(QKeySequence(key), self, autoRepeat=False)
            shortcut.activated.connect(on_click)
            button_layout.addWidget(button)
        layout = QtWidgets.QVBoxLayout(self)
        layout.addWidget(self.description_label)
        layout.addWidget(self._view)
        layout.addLayout(button_layout)
        self._show_object()

    def reject(self) -> None:
        self.accept()

    def _record_decision(self, is_accepted: bool) -> None:
        self.decisions[self.object_index] = is_accepted
        self._move_selection(1)

    def _move_selection(self, step: int) -> None:
        if self.object_index + step == len(self.review.objects):
            self.accept()
        else:
            self.object_index = max(self.object_index + step, 0)
            self._show_object()

    def _show_object(self) -> None:
        suspect = self.review.objects[self.object_index]
        finding = suspect.finding
        self.description_label.setText(
            f"Object {self.object_index + 1:,} of {len(self.review.objects):,}: {len(suspect.point_indices):,} points "
            f"are labelled {finding['old_class']}. Proposed: {finding['proposed_class']}, with "
            f"{100 * finding['confidence']:.0f} % confidence.{_DECISION_TEXTS[self.decisions.get(self.object_index)]}"
        )
        context_indices = self._select_context(suspect)
        labels = self.review.cloud.labels[context_indices]
        proposed_labels = np.where(np.isin(context_indices, suspect.point_indices), finding["proposed_code"], labels)
        xyz = self.review.cloud.xyz[context_indices]
        self._view.show_images(render_top_views(xyz, (labels, proposed_labels), self.review.scheme))

        remote = self.review.remote
        local_xyz = remote.local_points[context_indices]
        remote.job.send_request("zoom", minimum=local_xyz.min(axis=0).tolist(), maximum=local_xyz.max(axis=0).tolist())

    def _select_context(self, suspect: SuspectObject) -> np.ndarray:
        """Return the indices of the points around the object, except those above it, which would hide it."""
        xyz = self.review.cloud.xyz
        object_xyz = xyz[suspect.point_indices]
        minimum = object_xyz.min(axis=0) - _CONTEXT_METRES
        maximum = object_xyz.max(axis=0) + np.array([_CONTEXT_METRES, _CONTEXT_METRES, 0])
        indices = np.flatnonzero((xyz[:, 0] >= minimum[0]) & (xyz[:, 0] <= maximum[0]))
        strip_xyz = xyz[indices]
        return indices[(strip_xyz[:, 1] >= minimum[1]) & (strip_xyz <= maximum).all(axis=1)]
