// Sends the open slide, and the selected annotations if there are any, to napari-radhical,
// and brings its cells back. Written for QuPath 0.5 to 0.7.

import java.nio.file.Files
import java.nio.file.Paths
import qupath.lib.io.GsonTools
import qupath.lib.io.PathIO

def radhical = 'radhical'  // or its full path: QuPath may not have your terminal's PATH
def marker = ''            // er, pr, ki67 or her2; empty to find the nuclei of H&E

def server = getCurrentServer()
def calibration = server.getPixelCalibration()
def work = Files.createTempDirectory('radhical').toFile()
def command = [radhical] + (marker ? ['score', '--marker', marker] : ['segment'])
command += [Paths.get(server.getURIs().first()).toString(), '--out', work.path, '--export', 'geojson']
if (calibration.hasPixelSizeMicrons())
    command += ['--mpp', calibration.getAveragedPixelSizeMicrons().toString()]

try {
    def selected = getSelectedObjects().findAll { it.isAnnotation() }
    if (selected) {
        def region = new File(work, 'region.geojson')
        exportObjectsToGeoJson(selected, region.path, 'FEATURE_COLLECTION')
        command += ['--region', region.path]
    }
    def process = new ProcessBuilder(command).redirectErrorStream(true).start()
    process.inputStream.eachLine('UTF-8') { println it }
    if (process.waitFor() != 0)
        throw new IOException('radhical failed; its message is above. No cell was imported.')

    def result = work.listFiles().find { new File(it, 'summary.json').exists() }
    def slide = GsonTools.getInstance().fromJson(new File(result, 'summary.json').getText('UTF-8'), Map).slide
    if (slide.width != server.getWidth() || slide.height != server.getHeight())
        throw new IOException('QuPath shows another series, crop or rotation of this file, so the cells would not line up.')

    def cells = PathIO.readObjects(new File(result, 'cells.geojson')).findAll { it.isDetection() }
    addObjects(cells)
    println "Imported ${cells.size()} cells"
} finally {
    work.deleteDir()
}
