"""Kernels that compute the pairwise loss and its gradient.

Every kernel takes the same arguments. ``target`` and ``mask`` are read as (rows, targets), and
``groups`` holds one integer per row. ``prediction`` has the shape of ``target``, or one more axis
in front for a stack of networks; ``variance`` has the shape of either. A kernel returns one loss
per network, and a gradient shaped like ``prediction``.

With residuals r and confidences c, a pair's weight is c_i + c_j. A kernel computes each value's
*pull*, the sum over its partners j of (c_i + c_j)·φ(r_i − r_j), where φ is the sign for the MAE
type and the identity for the RMSE type. The sum over all pairs is then pull · r, and the gradient
is a multiple of the pull. docs/method.md derives this.
"""

# A sum of squares this far below its own terms is rounding error, and its root would amplify it.
CANCELLATION = 1e-12
