"""The public names. `__init__.py` reads this file, and imports each name on first use."""

from exact_gibbs import comparison as comparison
from exact_gibbs import prover as prover
from exact_gibbs import testing as testing
from exact_gibbs.algebra.roots.expressions import Root as Root
from exact_gibbs.analysis.averages.finite_runs import average_error as average_error
from exact_gibbs.analysis.averages.variances import asymptotic_variance as asymptotic_variance
from exact_gibbs.analysis.averages.variances import (
    asymptotic_variance_bounds as asymptotic_variance_bounds,
)
from exact_gibbs.analysis.averages.variances import autocorrelation_time as autocorrelation_time
from exact_gibbs.analysis.averages.variances import autocovariance as autocovariance
from exact_gibbs.analysis.averages.variances import effective_sample_size as effective_sample_size
from exact_gibbs.analysis.closed_forms.closed_form import ClosedForm as ClosedForm
from exact_gibbs.analysis.closed_forms.closed_form import n as n
from exact_gibbs.analysis.hitting import absorption as absorption
from exact_gibbs.analysis.hitting import fundamental_matrix as fundamental_matrix
from exact_gibbs.analysis.hitting import hitting_probabilities as hitting_probabilities
from exact_gibbs.analysis.hitting import hitting_time_bounds as hitting_time_bounds
from exact_gibbs.analysis.hitting import hitting_times as hitting_times
from exact_gibbs.analysis.hitting import kemeny_constant as kemeny_constant
from exact_gibbs.analysis.hitting import passage_times as passage_times
from exact_gibbs.analysis.laws import classes as classes
from exact_gibbs.analysis.laws import law as law
from exact_gibbs.analysis.laws import mean as mean
from exact_gibbs.analysis.laws import stationary_laws as stationary_laws
from exact_gibbs.analysis.mixing.conductance import conductance as conductance
from exact_gibbs.analysis.mixing.coupling import coupon_collector as coupon_collector
from exact_gibbs.analysis.mixing.coupling import dobrushin as dobrushin
from exact_gibbs.analysis.mixing.distances import distance as distance
from exact_gibbs.analysis.mixing.distances import distance_bounds as distance_bounds
from exact_gibbs.analysis.mixing.mixing_times import mixing_time as mixing_time
from exact_gibbs.analysis.simulation import simulate as simulate
from exact_gibbs.analysis.spectral.spectra import characteristic_factors as characteristic_factors
from exact_gibbs.analysis.spectral.spectra import (
    characteristic_polynomial as characteristic_polynomial,
)
from exact_gibbs.analysis.spectral.spectra import maximal_correlation as maximal_correlation
from exact_gibbs.analysis.spectral.spectra import operator_norm as operator_norm
from exact_gibbs.analysis.spectral.spectra import operator_norm_bounds as operator_norm_bounds
from exact_gibbs.analysis.spectral.spectra import relaxation_time as relaxation_time
from exact_gibbs.analysis.spectral.spectra import spectral_gap as spectral_gap
from exact_gibbs.analysis.spectral.spectra import spectral_gap_bounds as spectral_gap_bounds
from exact_gibbs.analysis.spectral.spectra import spectrum as spectrum
from exact_gibbs.budget import Budget as Budget
from exact_gibbs.certificates.writer import Certificate as Certificate
from exact_gibbs.certificates.writer import CertificateError as CertificateError
from exact_gibbs.certificates.writer import certify as certify
from exact_gibbs.certificates.writer import check_certificate as check_certificate
from exact_gibbs.errors import AssumptionError as AssumptionError
from exact_gibbs.errors import ExactGibbsError as ExactGibbsError
from exact_gibbs.errors import FileError as FileError
from exact_gibbs.errors import FormulaError as FormulaError
from exact_gibbs.errors import KernelError as KernelError
from exact_gibbs.errors import ModelError as ModelError
from exact_gibbs.errors import TooLargeError as TooLargeError
from exact_gibbs.errors import UndecidedError as UndecidedError
from exact_gibbs.formats.export import save as save
from exact_gibbs.formats.export import to_csv as to_csv
from exact_gibbs.formats.export import to_drn as to_drn
from exact_gibbs.formats.export import to_latex as to_latex
from exact_gibbs.formats.export import to_numpy as to_numpy
from exact_gibbs.formats.export import to_scipy as to_scipy
from exact_gibbs.formats.load import Model as Model
from exact_gibbs.formats.load import load as load
from exact_gibbs.kernels.explicit import from_matrix as from_matrix
from exact_gibbs.kernels.gibbs import gibbs as gibbs
from exact_gibbs.kernels.kernel import Kernel as Kernel
from exact_gibbs.kernels.metropolis import metropolis as metropolis
from exact_gibbs.kernels.reversal import time_reversal as time_reversal
from exact_gibbs.kernels.scans import mixture as mixture
from exact_gibbs.kernels.scans import random_scan as random_scan
from exact_gibbs.kernels.scans import synchronous_scan as synchronous_scan
from exact_gibbs.kernels.scans import systematic_scan as systematic_scan
from exact_gibbs.kernels.supplied import update as update
from exact_gibbs.prover.verification import verify as verify
from exact_gibbs.report.html.page import save_report as save_report
from exact_gibbs.report.plots import plot as plot
from exact_gibbs.sampler import from_sampler as from_sampler
from exact_gibbs.sampler import redraw as redraw
from exact_gibbs.targets import models as models
from exact_gibbs.targets.target import Target as Target

__version__: str
